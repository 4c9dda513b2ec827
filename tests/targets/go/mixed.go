package main

import (
	"os"
	"runtime"
	"runtime/trace"
	"sync"
	"syscall"
	"time"
)

func init() {
	loads["mixed"] = load{run: mixed}
}

// Replaced in a cgo build.
var foreignCall = func() {}

// mixed goes through every kind of switch under runtime/trace, which writes to the file ARG.
func mixed() counts {
	const teams, rounds = 50, 12

	file, err := os.Create(os.Args[2])
	check(err)
	check(trace.Start(file))

	var all sync.WaitGroup
	var lock sync.Mutex
	started := int64(0)
	repeat := func(step func()) {
		started++
		all.Add(1)
		go func() {
			defer all.Done()
			for i := 0; i < rounds; i++ {
				step()
			}
		}()
	}
	for team := 0; team < teams; team++ {
		channel := make(chan int)
		reader, writer, err := os.Pipe()
		check(err)
		repeat(func() { channel <- 1 })
		repeat(func() { <-channel })
		repeat(func() {
			time.Sleep(time.Millisecond)
			_, err := writer.Write([]byte{0})
			check(err)
		})
		repeat(func() {
			_, err := reader.Read(make([]byte, 1))
			check(err)
		})
		repeat(func() {
			lock.Lock()
			runtime.Gosched()
			lock.Unlock()
		})
		repeat(func() {
			sleepInKernel(100 * time.Microsecond)
			foreignCall()
		})
	}
	repeat(func() { spin(5 * time.Millisecond) })
	runtime.GC()
	all.Wait()
	trace.Stop()
	check(file.Close())
	return counts{"goroutines": started}
}

func spin(duration time.Duration) {
	for start := time.Now(); time.Since(start) < duration; {
	}
}

func sleepInKernel(duration time.Duration) {
	left := syscall.NsecToTimespec(int64(duration))
	for syscall.Nanosleep(&left, &left) == syscall.EINTR {
	}
}
