package api

// ProgressEvent has a Progress. An operation sends it to a client that accepts StreamType,
// and ends with EndEvent, which has its reply, or with TroubleEvent.
const ProgressEvent = "progress"

// BackupType is the media type of a backup.
const BackupType = "application/octet-stream"

// Progress is how far an operation has come, in steps of its own. A Total of 0 is unknown.
type Progress struct {
	Done  int64 `json:"done"`
	Total int64 `json:"total"`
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

// Erased is how many of an erase's IDs had marks, now or at an earlier erase.
type Erased struct {
	Erased int `json:"erased"`
}

// ErasedHeader holds Erased in a reply that is not a stream.
const ErasedHeader = "Rollcall-Erased"
