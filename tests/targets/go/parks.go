package main

import (
	"math/rand"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

const (
	parkersInGroup = 100
	parksRunTime   = 4 * time.Second
)

func init() {
	loads["parks"] = load{prepare: startParkers, run: readParkClocks}
	loads["commits"] = load{prepare: startCommits, run: readParkClocks}
}

// parkClocks sums the time in each kind of wait. The keys are fixed before any goroutine starts.
var parkClocks = map[string]*int64{}

func newParkClock(name string) func(func()) {
	sum := new(int64)
	parkClocks[name] = sum
	return func(wait func()) {
		start := time.Now()
		wait()
		atomic.AddInt64(sum, int64(time.Since(start)))
	}
}

// readParkClocks gives what each clock gained in "elapsed_ns".
func readParkClocks() counts {
	gained, start := counts{}, time.Now()
	for name, sum := range parkClocks {
		gained[name] = -atomic.LoadInt64(sum)
	}
	time.Sleep(parksRunTime)
	for name, sum := range parkClocks {
		gained[name] += atomic.LoadInt64(sum)
	}
	gained["elapsed_ns"] = int64(time.Since(start))
	return gained
}

func dozeAbout(mean time.Duration) func() {
	return func() { time.Sleep(mean/2 + time.Duration(rand.Int63n(int64(mean)))) }
}

func parkedForGood(never <-chan int) {
	<-never
}

func parkedOnTimer(timer func(func())) {
	for {
		timer(dozeAbout(40 * time.Millisecond))
	}
}

func parkedOnLock(timer, locked func(func()), lock *sync.Mutex) {
	for {
		timer(dozeAbout(40 * time.Millisecond))
		locked(lock.Lock)
		timer(dozeAbout(time.Millisecond))
		lock.Unlock()
	}
}

func parkedOnChannel(timer, received func(func()), ticks <-chan int) {
	for {
		timer(dozeAbout(40 * time.Millisecond))
		received(func() { <-ticks })
	}
}

func sendTicks(ticks chan<- int) {
	for {
		time.Sleep(time.Millisecond)
		ticks <- 0
	}
}

func rally(in <-chan int, out chan<- int) {
	for ball := range in {
		spin(5 * time.Microsecond)
		out <- ball
	}
}

// startRally keeps one P switching too often for exact mode.
func startRally() {
	there, back := make(chan int), make(chan int)
	go rally(there, back)
	go rally(back, there)
	there <- 0
}

func parkedCrowdSize() int {
	size, err := strconv.Atoi(os.Args[2])
	check(err)
	return size
}

// startParkers scatters three small groups among ARG goroutines that never wake.
func startParkers() {
	var lock sync.Mutex
	never, ticks := make(chan int), make(chan int)
	timer := newParkClock("parkedOnTimer timer")
	beforeLock, locked := newParkClock("parkedOnLock timer"), newParkClock("parkedOnLock lock")
	beforeTick := newParkClock("parkedOnChannel timer")
	received := newParkClock("parkedOnChannel channel")

	for i := 0; i < parkersInGroup; i++ {
		for left := parkedCrowdSize() / parkersInGroup; left > 0; left-- {
			go parkedForGood(never)
		}
		go parkedOnTimer(timer)
		go parkedOnLock(beforeLock, locked, &lock)
		go parkedOnChannel(beforeTick, received, ticks)
	}
	go sendTicks(ticks)
	startRally()
	time.Sleep(300 * time.Millisecond)
}

func commitOften(inKernel func(func())) {
	for {
		inKernel(func() { sleepInKernel(200 * time.Microsecond) })
		time.Sleep(time.Millisecond)
	}
}

// startCommits has one goroutine make brief blocking calls, in a busy process with ARG idle ones.
func startCommits() {
	never := make(chan int)
	for left := parkedCrowdSize(); left > 0; left-- {
		go parkedForGood(never)
	}
	go commitOften(newParkClock("commitOften syscall"))
	go spinForever()
}
