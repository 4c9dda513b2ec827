package main

import (
	"os"
	"runtime"
	"strconv"
	"sync"
	"syscall"
	"time"
)

func init() {
	nothing := func() counts { return counts{} }
	loads["stuck"] = load{prepare: getStuck, run: saveStacks}
	loads["restless"] = load{prepare: getRestless, run: nothing}
	loads["crowd"] = load{prepare: gatherCrowd, run: nothing}
	loads["jam"] = load{run: jam}
}

var never = make(chan int)

func stuckOnChannel() { receiveInlined() }

func receiveInlined() { <-never }

func stuckOnLock(lock *sync.Mutex) { lock.Lock() }

func stuckOnTimer() { time.Sleep(time.Hour) }

func stuckOnIO(pipe *os.File) {
	_, err := pipe.Read(make([]byte, 1))
	check(err)
}

func stuckInKernel(fd int) {
	for {
		_, _ = syscall.Read(fd, make([]byte, 1))
	}
}

// Each frame is larger than a page.
//
//go:noinline
func stuckBelowLargeFrames(depth int) byte {
	var room [5000]byte
	room[depth] = 1
	if depth == 0 {
		<-never
		return 0
	}
	return stuckBelowLargeFrames(depth-1) + room[depth/2]
}

//go:noinline
func stuckDeep(depth int) {
	if depth == 0 {
		<-never
	}
	stuckDeep(depth - 1)
}

func stuckInPanic(pointer *int) {
	defer stuckOnChannel()
	*pointer = 1
}

var keptOpen *os.File

func getStuck() {
	var lock sync.Mutex
	var fds [2]int
	reader, writer, err := os.Pipe()
	check(err)
	keptOpen = writer
	check(syscall.Pipe(fds[:]))
	lock.Lock()
	for i := 0; i < 300; i++ {
		go stuckOnChannel()
	}
	go stuckOnLock(&lock)
	go stuckOnTimer()
	go stuckOnIO(reader)
	go stuckInKernel(fds[0])
	go stuckBelowLargeFrames(5)
	go stuckDeep(1000)
	go stuckInPanic(nil)
	runtime.GC()
}

// saveStacks writes the runtime's own account of all goroutines to the file named by the argument.
func saveStacks() counts {
	text := make([]byte, 4<<20)
	check(os.WriteFile(os.Args[2], text[:runtime.Stack(text, true)], 0o600))
	return counts{}
}

//go:noinline
func leftTurn(depth int) {
	if depth > 0 {
		leftTurn(depth - 1)
	} else {
		runtime.Gosched()
	}
}

//go:noinline
func rightTurn(depth int) {
	if depth > 0 {
		rightTurn(depth - 1)
	} else {
		runtime.Gosched()
	}
}

// No true stack of this goroutine holds both turns, though their frames are of one size.
func restless() {
	for round := 0; ; round++ {
		leftTurn(round % 3 * 100)
		rightTurn(round % 3 * 100)
	}
}

func getRestless() {
	for i := 0; i < 16; i++ {
		go restless()
	}
	go func() {
		for {
			runtime.GC() // which moves stacks, to shrink them
		}
	}()
}

func joinCrowd(arrived *sync.WaitGroup) {
	arrived.Done()
	<-never
}

func gatherCrowd() {
	size, err := strconv.Atoi(os.Args[2])
	check(err)
	var arrived sync.WaitGroup
	arrived.Add(size)
	for i := 0; i < size; i++ {
		go joinCrowd(&arrived)
	}
	arrived.Wait()
}

func jammed() {}

// With one P and no preemption by signal, jam keeps five goroutines queued for ever.
func jam() counts {
	runtime.Gosched() // A fresh slice is not preempted before the loop.
	for i := 0; i < 5; i++ {
		go jammed()
	}
	for {
	}
}
