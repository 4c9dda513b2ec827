package main

import (
	"runtime"
	"sync/atomic"
	"time"
)

func init() {
	var before runtime.MemStats
	loads["collect"] = load{
		prepare: func() { runtime.ReadMemStats(&before) },
		run:     func() counts { return runCollect(&before) },
	}
}

var spun uint64

// Without asynchronous preemption, the world cannot stop until this loop has ended.
//
//go:noinline
func resist() {
	for i := 0; i < 20000000; i++ {
		spun += uint64(i)
	}
}

func delayStops(isOver *int32) {
	for atomic.LoadInt32(isOver) == 0 {
		resist()
		runtime.Gosched()
	}
}

// Five collections, with pauses that are long beside the cost of a probe.
func runCollect(before *runtime.MemStats) counts {
	var isOver int32
	var after runtime.MemStats
	start := time.Now()
	go delayStops(&isOver)
	for i := 0; i < 5; i++ {
		time.Sleep(5 * time.Millisecond)
		runtime.GC()
	}
	atomic.StoreInt32(&isOver, 1)
	time.Sleep(200 * time.Millisecond)
	reading := time.Now()
	runtime.ReadMemStats(&after)
	return counts{
		"reading_ns": int64(time.Since(reading)), // has a pause that is not in pause_ns
		"cycles":     int64(after.NumGC - before.NumGC),
		"pause_ns":   int64(after.PauseTotalNs - before.PauseTotalNs),
		"elapsed_ns": int64(time.Since(start)),
	}
}
