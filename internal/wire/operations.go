package wire

import "fmt"

// ProgressHeader in a request asks for 102 responses while an operation runs. In each of those it holds a Progress.
const ProgressHeader = "Rollcall-Progress"

// BackupType is the media type of a backup.
const BackupType = "application/octet-stream"

// Progress is how far an operation has come, in steps of its own. A Total of 0 is unknown.
type Progress struct{ Done, Total int64 }

func (p Progress) String() string { return fmt.Sprintf("%d/%d", p.Done, p.Total) }

// ParseProgress reads what String writes.
func ParseProgress(text string) (p Progress, err error) {
	_, err = fmt.Sscanf(text, "%d/%d", &p.Done, &p.Total)
	return p, err
}

// Settings answers PATCH /v1/settings.
type Settings struct {
	Zone        string `json:"zone"`
	KeepMinutes string `json:"keep_minutes"`
	KeepHours   string `json:"keep_hours"`
	KeepDays    string `json:"keep_days"`
	Format      int    `json:"format"`
}

// SettingsOf takes the settings as a ServerStatus has them.
func SettingsOf(zone string, keep Keep, format int) Settings {
	return Settings{Zone: zone, KeepMinutes: keep.Minutes, KeepHours: keep.Hours, KeepDays: keep.Days, Format: format}
}

// Reclaimed answers POST /v1/reclaim.
type Reclaimed struct {
	Removed int `json:"removed"`
}

// Restored answers POST /v1/restore. Its fields are those of aggregator.Restored.
type Restored struct {
	Began         string `json:"began"`
	Marks         int64  `json:"marks"`
	TooOld        int64  `json:"too_old"`
	TooOldDays    int64  `json:"too_old_days"`
	Erased        int64  `json:"erased"`
	ErasesUnknown bool   `json:"erases_unknown"`
}

// ErasedHeader of an erase's reply is how many of its IDs had marks or were erased before.
const ErasedHeader = "Rollcall-Erased"
