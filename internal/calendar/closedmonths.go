package calendar

import "time"

// ClosedMonths returns the days of each calendar month that are kept and have closed, oldest first. So the first month
// may lack its first days, and the last one its last days. These are the days that a month's summary stands for.
//
// A day counts as closed only if it had ended in every zone when the present one began. Marks for its date
// would otherwise keep its month's summary out of date for much of each day.
func (c Calendar) ClosedMonths(now time.Time) (months []Days) {
	first := c.Oldest(Day, now).Date
	today := c.day(now.Add(-CloseAfter).Unix())
	last := today.Date.add(0, 0, -1)
	for last.EndsEverywhere() > today.Start {
		last = last.add(0, 0, -1)
	}
	for first <= last {
		next := (first/100*100 + 1).add(0, 1, 0)
		months = append(months, Days{First: first, Last: min(last, next.add(0, 0, -1))})
		first = next
	}
	return months
}

// Days is the dates from First to Last, which lie in one calendar month.
type Days struct{ First, Last Date }

// Len returns how many dates there are.
func (d Days) Len() int { return int(d.Last-d.First) + 1 }

// Month returns the month as the number yyyymm.
func (d Days) Month() int { return int(d.First / 100) }
