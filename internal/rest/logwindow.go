package rest

// LogWindow (ours) is what the routes under /log answer: the lines that were asked for, of the bytes from Start up to End.
// A call looks at a bounded stretch, so it may find fewer lines than it could; go on from End, or before Start.
type LogWindow struct {
	Lines []LogLine `json:"lines"`
	Start int64     `json:"start"`
	// End is where the log's last line begins if that is unfinished, so that the next call reads it again.
	End      int64 `json:"end"`
	Size     int64 `json:"size"`
	AtEnd    bool  `json:"at_end"`   // the window reaches the log's present end
	Complete bool  `json:"complete"` // the log will grow no more
}

// LogLine is a line with its colour codes. Of one that carriage returns drew over, it is the last drawing.
type LogLine struct {
	Offset  int64  `json:"offset"`
	Text    string `json:"text"`
	Omitted int    `json:"omitted,omitempty"` // bytes cut from its end
}
