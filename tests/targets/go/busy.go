package main

import (
	"context"
	"os"
	"runtime"
	"runtime/pprof"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

// Loads that switch too fast to be probed throughout. ARG is how many seconds they run.
func init() {
	loads["busy"] = load{run: runBusy}
	loads["turnover"] = load{run: runTurnover}
	loads["labels"] = load{run: runLabels}
}

func loadEnd() time.Time {
	seconds, err := strconv.ParseFloat(os.Args[2], 64)
	check(err)
	return time.Now().Add(time.Duration(seconds * float64(time.Second)))
}

type books struct {
	slices, runNs, queuedNs int64
}

func takeTurns(own *books, slice time.Duration, end time.Time, done *sync.WaitGroup) {
	defer done.Done()
	for start := time.Now(); start.Before(end); {
		spin(slice)
		stop := time.Now()
		atomic.AddInt64(&own.slices, 1)
		atomic.AddInt64(&own.runNs, int64(stop.Sub(start)))
		runtime.Gosched()
		start = time.Now()
		atomic.AddInt64(&own.queuedNs, int64(start.Sub(stop)))
	}
}

func briefTurns(own *books, end time.Time, done *sync.WaitGroup) {
	takeTurns(own, 10*time.Microsecond, end, done)
}

func longTurns(own *books, end time.Time, done *sync.WaitGroup) {
	takeTurns(own, time.Millisecond, end, done)
}

// One round of all goroutines is 20 ms of work, and that is how long each waits on one P.
func runBusy() counts {
	var brief, long books
	var done sync.WaitGroup
	end := loadEnd()
	done.Add(810)
	for i := 0; i < 800; i++ {
		go briefTurns(&brief, end, &done)
	}
	for i := 0; i < 10; i++ {
		go longTurns(&long, end, &done)
	}
	done.Wait()
	return counts{
		"brief.slices": brief.slices, "brief.run_ns": brief.runNs, "brief.queued_ns": brief.queuedNs,
		"long.slices": long.slices, "long.run_ns": long.runNs, "long.queued_ns": long.queuedNs,
	}
}

func liveBriefly(done *sync.WaitGroup) {
	spin(30 * time.Microsecond)
	done.Done()
}

func runTurnover() counts {
	var done sync.WaitGroup
	var started int64
	for end := loadEnd(); time.Now().Before(end); started += 20 {
		done.Add(20)
		for i := 0; i < 20; i++ {
			go liveBriefly(&done)
		}
		done.Wait()
	}
	return counts{"started": started}
}

// One goroutine serves two routes in turn, and changes its labels in mid-slice.
func runLabels() counts {
	spent := counts{}
	serve := func(route string, duration time.Duration) {
		labels := pprof.Labels("tenant", "t", "route", route, "rout", "x", "routes", "y")
		pprof.Do(context.Background(), labels, func(context.Context) {
			start := time.Now()
			spin(duration)
			spent[route] += int64(time.Since(start))
		})
	}
	for end := loadEnd(); time.Now().Before(end); {
		serve("/search", 3*time.Millisecond)
		serve("/cart", time.Millisecond)
	}
	return spent
}
