package main

import (
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"
)

func init() {
	loads["garbage"] = load{run: runGarbage}
	loads["held-up-collection"] = load{run: func() counts { return collectBeside(holdUp) }}
	loads["prompt-collection"] = load{run: func() counts { return collectBeside(func() {}) }}
}

// Without asynchronous preemption, the world cannot stop until this loop has ended.
func holdUp() {
	for turns := int64(0); atomic.AddInt64(&turns, 1) < 100_000_000; {
	}
}

func collectBeside(neighbour func()) counts {
	var stats debug.GCStats
	var hasBegun int32
	go func() {
		atomic.StoreInt32(&hasBegun, 1)
		neighbour()
	}()
	spinUntil(&hasBegun)
	runtime.GC()
	debug.ReadGCStats(&stats)
	return counts{"pause_ns": int64(stats.PauseTotal)}
}

func relay(done *sync.WaitGroup) {
	defer done.Done()
	spin(5 * time.Microsecond)
}

// Small batches leave a P idle all the time, so it steals too often for each steal to be probed.
func stealHeavily(end time.Time) {
	for time.Now().Before(end) {
		var done sync.WaitGroup
		done.Add(8)
		for i := 0; i < 8; i++ {
			go relay(&done)
		}
		done.Wait()
	}
}

// A few collections a second, as a server has. ARG is how many seconds it runs.
func runGarbage() counts {
	var before, after debug.GCStats
	end := loadEnd()
	debug.ReadGCStats(&before)
	go stealHeavily(end)
	for time.Now().Before(end) {
		time.Sleep(300 * time.Millisecond)
		runtime.GC()
	}
	debug.ReadGCStats(&after)
	return counts{
		"cycles":   after.NumGC - before.NumGC,
		"pause_ns": int64(after.PauseTotal - before.PauseTotal),
	}
}
