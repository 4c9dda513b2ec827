package main

import (
	"runtime/debug"
	"time"
)

func init() {
	loads["frequent-gc"] = load{run: runFrequentGC}
}

var litter []byte

// Hundreds of collections a second. ARG is how many seconds it runs.
func runFrequentGC() counts {
	var before, after debug.GCStats
	debug.ReadGCStats(&before)
	percent := debug.SetGCPercent(100)
	for end := loadEnd(); time.Now().Before(end); {
		litter = make([]byte, 64<<10)
	}
	debug.SetGCPercent(percent) // which waits for the last cycle to end
	debug.ReadGCStats(&after)
	return counts{
		"cycles":   after.NumGC - before.NumGC,
		"pause_ns": int64(after.PauseTotal - before.PauseTotal),
	}
}
