package calendar

import (
	"sort"
	"strconv"
	"time"
)

// Date is a local calendar date as the number yyyymmdd, so dates order as numbers.
type Date int32

// DateOf returns the date that t shows in its own zone.
func DateOf(t time.Time) Date {
	year, month, day := t.Date()
	return Date(year*10000 + int(month)*100 + day)
}

// ParseDigits reads a date that exists from its eight digits.
func ParseDigits(text string) (Date, bool) {
	number, err := strconv.ParseUint(text, 10, 31)
	return Date(number), err == nil && len(text) == 8 && DateOf(Date(number).civil()) == Date(number)
}

// civil returns the date's midnight in UTC, for arithmetic that knows no zone.
func (d Date) civil() time.Time {
	return time.Date(int(d/10000), time.Month(d/100%100), int(d%100), 0, 0, 0, 0, time.UTC)
}

func (d Date) add(years, months, days int) Date {
	return DateOf(d.civil().AddDate(years, months, days))
}

func (d Date) monday() Date { return d.add(0, 0, -(int(d.civil().Weekday())+6)%7) }

// DateAt returns the date of the day that holds a time.
func (c Calendar) DateAt(t time.Time) Date { return c.Buckets(t.Unix())[Day].Date }

// EndOf returns the first minute after a date.
func (c Calendar) EndOf(date Date) int64 { return c.StartOf(date.add(0, 0, 1)) }

// StartOf returns the first minute of a date. time.Date will not do: where
// midnight is skipped or repeated it may pick either side.
func (c Calendar) StartOf(date Date) int64 {
	begun := func(instant int64) bool { return DateOf(c.Time(instant)) >= date }
	midnight := date.civil().Unix()
	if guess := floor(midnight-c.offset(midnight), minute); begun(guess) && !begun(guess-minute) {
		return guess
	}
	return firstMinute(midnight-24*hour, midnight+24*hour, begun)
}

// firstMinute returns the first minute in [from, to) that satisfies reached, or to.
func firstMinute(from, to int64, reached func(instant int64) bool) int64 {
	index := sort.Search(int((to-from)/minute), func(i int) bool { return reached(from + int64(i)*minute) })
	return from + int64(index)*minute
}
