package main

import (
	"log"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

func init() {
	loads["wrappers"] = load{prepare: startEarly, run: startLate}
	loads["wrapped-hog"] = load{prepare: func() { safeGo(wrappedHog) }, run: func() counts { return nil }}
}

// A way to start a goroutine, and the function to start. Each function calls take.
type wrapping struct {
	start func(func())
	body  func()
}

var (
	failures  errgroup.Group
	finished  sync.WaitGroup
	tasks     = make(chan func())
	wrappings = []wrapping{
		{safeGo, underRecover},
		{goThroughHelper, underHelper},
		{goThroughField, underField},
		{goWithArgument, underArgument},
		{goNested, underTwo},
		{safeGo, withLargeFrame},
	}
)

func safeGo(f func()) {
	go func() {
		defer func() {
			if problem := recover(); problem != nil {
				log.Print(problem)
			}
		}()
		f()
	}()
}

func try(name string, f func()) {
	defer func() {
		if recover() != nil {
			log.Print(name)
		}
	}()
	f()
}

func goThroughHelper(f func()) {
	go try("helper", f)
}

type job struct {
	attempts int
	f        func()
}

func goThroughField(f func()) {
	j := &job{f: f}
	go func() {
		j.attempts++
		j.f()
	}()
}

func goWithArgument(f func()) {
	go func(name string) {
		defer log.SetPrefix(name)
		f()
	}("argument")
}

func goNested(f func()) {
	failures.Go(func() error {
		defer func() { _ = recover() }()
		f()
		return nil
	})
}

//go:noinline
func take() {
	(<-tasks)()
}

func underRecover()  { take() }
func underHelper()   { take() }
func underField()    { take() }
func underArgument() { take() }
func underTwo()      { take() }

func underErrgroup() error {
	take()
	return nil
}

func withLargeFrame() {
	var buffer [9000]byte
	take()
	fill(buffer[:])
}

//go:noinline
func fill(buffer []byte) {
	buffer[0]++
}

func (j *job) asMethodValue() {
	defer func() { j.attempts++ }()
	take()
}

// These two are given a closure as well, but are no wrappers.
func poolWorker(f func()) {
	for i := 0; i < 2; i++ {
		f()
		f = func() {}
	}
}

func afterSetUp(setUp func()) {
	setUp()
	take()
}

// It has no frame, and so is not in the chain of frame pointers.
//
//go:noinline
func spinForever() {
	for {
	}
}

func wrappedHog() {
	spinForever()
}

// startEach starts one goroutine in each way, and counts them by the name that each should have.
func startEach(started counts) {
	for _, each := range wrappings {
		each.start(each.body)
		started[nameOf(each.body)]++
	}
	failures.Go(underErrgroup)
	safeGo(new(job).asMethodValue)
	go poolWorker(take)
	go afterSetUp(func() {})
	for _, function := range []any{underErrgroup, (*job).asMethodValue, poolWorker, afterSetUp} {
		started[nameOf(function)]++
	}
}

var wrapped = counts{}

// These are parked by the time that anything attaches.
func startEarly() {
	startEach(wrapped)
	startEach(wrapped)
	time.Sleep(50 * time.Millisecond)
}

// startLate adds more, and has every one of them compute for a while and end.
func startLate() counts {
	startEach(wrapped)
	for _, count := range wrapped {
		for ; count > 0; count-- {
			finished.Add(1)
			tasks <- func() {
				// In pieces, so that little of the time passes in the run queue.
				for piece := 0; piece < 150; piece++ {
					spin(200 * time.Microsecond)
				}
				finished.Done()
			}
		}
	}
	finished.Wait()
	return wrapped
}
