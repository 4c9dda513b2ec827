package main

import (
	"runtime"
	"sync/atomic"
	"syscall"
	"time"
)

func init() {
	loads["hog"] = load{prepare: startHog, run: func() counts { return counts{} }}
	loads["steals"] = load{run: steals}
	loads["migrations"] = load{run: migrations}
	loads["preemptions"] = load{run: preemptions}
}

// spinUntil makes no call, so with GODEBUG=asyncpreemptoff=1 nothing can take its P.
func spinUntil(flag *int32) {
	for atomic.LoadInt32(flag) == 0 {
	}
}

func hog(started *int32) {
	var never int32
	atomic.StoreInt32(started, 1)
	spinUntil(&never)
}

func startHog() {
	var started int32
	go hog(&started)
	for atomic.LoadInt32(&started) == 0 {
		time.Sleep(time.Millisecond)
	}
}

// loot makes no call either, so it runs in one slice.
func loot(hasRun *int32) {
	atomic.StoreInt32(hasRun, 1)
}

// steals holds on to its P until each new goroutine has run, which takes a steal by the other P.
func steals() counts {
	const total = 40
	for i := 0; i < total; i++ {
		hasRun := new(int32)
		go loot(hasRun)
		spinUntil(hasRun)
	}
	return counts{"steals": total}
}

func mover(moves chan<- int64) {
	count, thread := int64(0), syscall.Gettid()
	for count < 20 {
		// This takes the thread into the kernel, and the runtime hands the P to another.
		go sleepInKernel(30 * time.Millisecond)
		runtime.Gosched()
		if now := syscall.Gettid(); now != thread {
			count, thread = count+1, now
		}
	}
	moves <- count
}

// migrations is for a single P, where there is no other queue to steal from.
func migrations() counts {
	moves := make(chan int64, 1)
	go mover(moves)
	return counts{"migrations": <-moves}
}

const turns = 10

// rival counts a turn whenever it finds that the other has run, which on one P takes a preemption.
func rival(self int32, last, taken *int32, done chan<- bool) {
	for atomic.LoadInt32(taken) < turns {
		if atomic.SwapInt32(last, self) == -self {
			atomic.AddInt32(taken, 1)
		}
	}
	done <- true
}

const yields = 200

func yielder(done chan<- bool) {
	for i := 0; i < yields; i++ {
		runtime.Gosched()
	}
	done <- true
}

func preemptions() counts {
	var last, taken int32
	done := make(chan bool, 2)
	go rival(1, &last, &taken, done)
	go rival(-1, &last, &taken, done)
	<-done
	<-done
	go yielder(done)
	<-done
	return counts{"turns": turns, "yields": yields}
}
