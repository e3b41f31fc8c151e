package demo

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

const (
	firstDaySignups = 320
	signupGrowth    = 9 // more each day than the day before

	weekendFactor = 0.78
	// anotherVisit is the chance of another visit after each one of a day.
	anotherVisit = 0.4
	meanVisit    = 13 * time.Minute
	maxVisit     = 90 * time.Minute
)

// rhythm weighs the hours in which visits start: a lunch break and an evening peak.
var rhythm = [24]float64{30, 22, 17, 15, 15, 20, 34, 55, 68, 70, 72, 78, 92, 88, 76, 74, 80, 88, 98, 112, 120, 108, 78, 48}

// goals are the named events, each with the share of visits that end in it.
var goals = []struct {
	event string
	share float64
}{{"purchase", 0.05}, {"lesson.completed", 0.55}}

// courses are events for a pattern to match. Each user takes one, and the first are the most popular.
var courses = []string{"course:spanish", "course:python", "course:guitar", "course:chess", "course:drawing", "course:latin"}

func courseOf(user int) string {
	_, taste := math.Modf(float64(user) * math.Sqrt2) // spread evenly over 0 to 1
	return courses[int(taste*taste*float64(len(courses)))]
}

// staffEvent has the app's own people, whom a figure can leave out.
const staffEvent = "staff"

func isStaff(user int) bool { return user%40 == 1 }

// planOf returns a user's plan. Those who stay longest are the ones who pay.
func planOf(user int) string {
	switch loyalty := loyaltyOf(user); {
	case loyalty > 0.94:
		return "plan:team"
	case loyalty > 0.75:
		return "plan:pro"
	}
	return "plan:free"
}

// loyaltyOf is spread evenly over 0 to 1.
func loyaltyOf(user int) float64 {
	_, loyalty := math.Modf(float64(user) * math.Phi)
	return loyalty
}

// appVisit is one visit. Its goal is the event that it ends in, if any.
type appVisit struct {
	user       int
	start, end time.Time
	goal       string
}

// population is the users of a growing app. The same day always has the same
// visits, so history and live traffic join without a seam.
type population struct {
	launch time.Time // the first instant of day 0
}

// visits returns the visits that begin a number of days after the launch.
func (p population) visits(day int) []appVisit {
	midnight := p.launch.AddDate(0, 0, day)
	random := rand.New(rand.NewPCG(uint64(day), 1))
	mood := 0.96 + 0.08*random.Float64()
	if weekday := midnight.Weekday(); weekday == time.Saturday || weekday == time.Sunday {
		mood *= weekendFactor
	}

	var all []appVisit
	user := 0
	for joined := 0; joined <= day; joined++ {
		for range firstDaySignups + signupGrowth*joined {
			user++
			comes := joined == day || random.Float64() < mood*returnChance(user, day-joined)
			for ; comes; comes = random.Float64() < anotherVisit {
				all = append(all, newVisit(random, user, midnight))
			}
		}
	}
	return all
}

// returnChance falls with the days since sign-up: within days for most users,
// and hardly at all for the loyal few.
func returnChance(user, age int) float64 {
	loyalty := loyaltyOf(user)
	meanLifetime := 1.5 + 150*math.Pow(loyalty, 7)
	return (0.35 + 0.45*loyalty) * math.Exp(-float64(age)/meanLifetime)
}

func newVisit(random *rand.Rand, user int, midnight time.Time) appVisit {
	start := midnight.Add(timeOfDay(random))
	length := min(time.Duration(random.ExpFloat64()*float64(meanVisit)), maxVisit)
	visit := appVisit{user: user, start: start, end: start.Add(length)}
	luck := random.Float64()
	for _, goal := range goals {
		luck -= goal.share
		if luck < 0 {
			visit.goal = goal.event
			break
		}
	}
	return visit
}

var busiestHour = slices.Max(rhythm[:])

// timeOfDay draws from the rhythm, smoothed between its hours.
func timeOfDay(random *rand.Rand) time.Duration {
	for {
		hour := random.IntN(len(rhythm))
		within := random.Float64()
		weight := rhythm[hour]*(1-within) + rhythm[(hour+1)%len(rhythm)]*within
		if random.Float64()*busiestHour < weight {
			return time.Duration((float64(hour) + within) * float64(time.Hour))
		}
	}
}
