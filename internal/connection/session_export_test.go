package connection

import "time"

func (s *Sessions) SetLimits(limits Limits) { s.limits = limits }

func (e *Eraser) SetPatience(patience time.Duration) { e.patience = patience }
