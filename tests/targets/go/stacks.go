package main

import (
	"context"
	"runtime"
	"runtime/pprof"
	"syscall"
	"time"
)

func init() {
	loads["split"] = load{run: split}
	loads["systemstack"] = load{run: onSystemStack}
}

var sink uint64

func threadCPU() int64 {
	var usage syscall.Rusage
	check(syscall.Getrusage(1 /* RUSAGE_THREAD */, &usage))
	return usage.Utime.Nano() + usage.Stime.Nano()
}

// churn has no frame, so frame pointers alone would skip its caller.
//
//go:noinline
func churn(x uint64) uint64 {
	for i := 0; i < 500000; i++ {
		x = x*6364136223846793005 + 1
	}
	return x
}

//go:noinline
func burn(duration time.Duration) int64 {
	start := threadCPU()
	for threadCPU()-start < int64(duration) {
		sink = churn(sink)
	}
	return threadCPU() - start
}

//go:noinline
func descend(depth int, duration time.Duration) int64 {
	if depth == 0 {
		return burn(duration)
	}
	return descend(depth-1, duration)
}

func serveRoute(route string, depth int, duration time.Duration, used chan<- int64) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	pprof.Do(context.Background(), pprof.Labels("route", route, "tenant", "acme"),
		func(context.Context) { used <- descend(depth, duration) })
}

// split gives the CPU time of each route.
func split() counts {
	deep, shallow := make(chan int64), make(chan int64)
	go serveRoute("/deep", 99, 600*time.Millisecond, deep)
	go serveRoute("/shallow", 0, 300*time.Millisecond, shallow)
	return counts{"/deep": <-deep, "/shallow": <-shallow}
}

//go:noinline
func readStatistics() {
	var statistics runtime.MemStats
	runtime.ReadMemStats(&statistics)
}

// onSystemStack spends its time in the vDSO, under runtime.systemstack and in the scheduler.
func onSystemStack() counts {
	runtime.GOMAXPROCS(1)
	for i := 0; i < 20; i++ {
		spin(10 * time.Millisecond)
		for start := time.Now(); time.Since(start) < 10*time.Millisecond; {
			readStatistics()
		}
		for start := time.Now(); time.Since(start) < 10*time.Millisecond; {
			runtime.Gosched()
		}
	}
	return counts{}
}
