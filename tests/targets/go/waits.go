package main

import (
	"os"
	"sync"
	"time"
)

const waitTime = 300 * time.Millisecond

func init() {
	loads["waits"] = load{run: waits}
	loads["syscalls"] = load{run: syscalls}
	loads["idle"] = load{prepare: parkForEver, run: func() counts { return counts{} }}
}

type wait struct {
	kind string
	time time.Duration
}

func timed(results chan<- wait, kind string, action func()) {
	start := time.Now()
	action()
	results <- wait{kind, time.Since(start)}
}

func waitForTimer(results chan<- wait) {
	timed(results, "timer", func() { time.Sleep(waitTime) })
}

func waitForChannel(results chan<- wait, channel <-chan int) {
	timed(results, "channel", func() { <-channel })
}

func waitForLock(results chan<- wait, lock *sync.Mutex) {
	timed(results, "lock", lock.Lock)
}

func waitForIO(results chan<- wait, pipe *os.File) {
	timed(results, "io", func() {
		_, err := pipe.Read(make([]byte, 1))
		check(err)
	})
}

// waits has one goroutine wait in each way, and gives the nanoseconds that each took.
func waits() counts {
	results := make(chan wait, 4)
	channel := make(chan int)
	reader, writer, err := os.Pipe()
	check(err)
	var lock sync.Mutex
	lock.Lock()

	go waitForTimer(results)
	go waitForChannel(results, channel)
	go waitForLock(results, &lock)
	go waitForIO(results, reader)
	time.Sleep(waitTime)
	close(channel)
	lock.Unlock()
	_, err = writer.Write([]byte{0})
	check(err)

	waited := counts{}
	for len(waited) < cap(results) {
		result := <-results
		waited[result.kind] = int64(result.time)
	}
	return waited
}

func waitInKernel(results chan<- wait) {
	timed(results, "syscall", func() {
		for i := 0; i < 10; i++ {
			sleepInKernel(waitTime / 10)
		}
	})
}

// syscalls keeps the only P in use, so that the sleeper has to queue for it after a call.
func syscalls() counts {
	results := make(chan wait, 1)
	go waitInKernel(results)
	for len(results) == 0 {
		spin(time.Millisecond)
	}
	return counts{"asleep_ns": int64(waitTime), "elapsed_ns": int64((<-results).time)}
}

func idleOnChannel(started *sync.WaitGroup) {
	started.Done()
	<-make(chan int)
}

func idleOnTimer(started *sync.WaitGroup) {
	started.Done()
	time.Sleep(time.Hour)
}

func parkForEver() {
	var started sync.WaitGroup
	started.Add(4)
	for i := 0; i < 3; i++ {
		go idleOnChannel(&started)
	}
	go idleOnTimer(&started)
	started.Wait()
}
