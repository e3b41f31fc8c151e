package calendar

import "github.com/rollcall/rollcall/internal/fault"

// MinSteps asks for the users who were active in at least Count days, weeks or months of a window. The zero value asks for all.
type MinSteps struct {
	Count int    `json:"n"`
	Step  string `json:"u"`
}

// WithMinSteps returns a window that only a caller of CutQuota can use. All others refuse it.
func (w Window) WithMinSteps(quota MinSteps) Window {
	w.quota = quota
	return w
}

// CutMinSteps returns the window without its quota, and that.
func (w Window) CutMinSteps() (Window, MinSteps) { return w.WithMinSteps(MinSteps{}), w.quota }

// Check returns the step of a quota that is not zero.
func (q MinSteps) Check() (Step, error) {
	step, err := ParseStep(q.Step, Day)
	if err == nil && q.Count < 1 {
		err = fault.New(fault.ErrBadRequest, "the least number of %ss is %d: use at least 1", q.Step, q.Count)
	}
	return step, err
}

// Split cuts a cover where the steps begin.
func (c Calendar) Split(cover Cover, step Step) (parts []Cover) {
	for rest := cover.Buckets; len(rest) > 0; {
		end, n := c.step(step, rest[0].Start).End, 1
		for n < len(rest) && rest[n].Start < end {
			n++
		}
		parts, rest = append(parts, Cover{Span{rest[0].Start, rest[n-1].End}, rest[:n]}), rest[n:]
	}
	return parts
}
