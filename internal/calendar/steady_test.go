package calendar

import (
	"testing"
	"time"
)

func TestBucketsAreTheSameWhereTheOffsetIsSteady(t *testing.T) {
	// These have gone back across midnight, skipped a day, changed by half an hour, and had an offset with seconds.
	for _, name := range []string{"UTC", "America/St_Johns", "Pacific/Apia", "Australia/Lord_Howe", "Africa/Monrovia"} {
		zone, err := time.LoadLocation(name)
		if err != nil {
			t.Fatal(err)
		}
		c := Calendar{Zone: zone}
		for _, year := range []int{1969, 1972, 2010, 2011, 2040} {
			first := time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC).Unix()
			for at := first; at < first+370*24*hour; at += 431 * minute {
				if got := c.Buckets(at); got[Hour].Span != c.hour(at) || got[Day] != c.day(at) {
					t.Fatalf("%v is in %v, want %v and %v", c.Time(at), got, c.hour(at), c.day(at))
				}
			}
		}
	}
}
