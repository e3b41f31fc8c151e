package api

// Series answers GET /v1/series. Points are oldest first.
type Series struct {
	Points []Point `json:"points"`
	Coverage
}

// Point is the number of distinct users in one step. It is partial if the
// step is still running or has partly expired.
type Point struct {
	From    string `json:"from"`
	To      string `json:"to"`
	Count   int    `json:"count"`
	Partial bool   `json:"partial"`
}

// Sightings answers POST /v1/last-seen. A user who was not seen in the window is nil.
type Sightings struct {
	LastSeen map[string]*Sighting `json:"last_seen"`
	Coverage
}

// Sighting is the start of the newest minute, hour or day that holds a user.
type Sighting struct {
	At        string `json:"at"`
	Precision string `json:"precision"`
}

// Retention answers GET /v1/retention. Cohorts are oldest first.
type Retention struct {
	Cohorts []Cohort `json:"cohorts"`
	Coverage
}

// Cohort is the users of one step. Returned[k] of them were active k steps
// later; steps that have not begun are absent.
type Cohort struct {
	From     string `json:"from"`
	To       string `json:"to"`
	Size     int    `json:"size"`
	Returned []int  `json:"returned"`
	Partial  bool   `json:"partial"`
}
