package main

import (
	"os"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"
)

// Loads that provoke a finding, and their healthy twins. ARG is how many seconds they run.
func init() {
	loads["stubborn"] = trouble(stubborn)
	loads["long-calls"] = trouble(longCalls)
	loads["raw-sleeps"] = trouble(rawSleeps)
	loads["planned-sleeps"] = trouble(plannedSleeps)
	loads["chatterers"] = trouble(chatterers)
	loads["runtime-sleep"] = trouble(runtimeSleep)
	loads["protections"] = trouble(protections)
	loads["leak"] = trouble(func() { spawnSteadily(time.Hour) })
	loads["no-leak"] = trouble(func() { spawnSteadily(20 * time.Millisecond) })
}

// A further argument keeps the program switching too fast to be probed throughout.
func trouble(goroutine func()) load {
	return load{run: func() counts {
		go goroutine()
		if len(os.Args) > 3 {
			go chatter()
		}
		time.Sleep(time.Until(loadEnd()))
		return counts{}
	}}
}

func chatter() {
	for {
		spin(10 * time.Microsecond)
		runtime.Gosched()
	}
}

func chatterers() {
	for i := 0; i < 1000; i++ {
		go chatter()
	}
}

// Without a call in its loop, only a signal can preempt it.
func stubborn() {
	var turns int64
	for {
		for end := turns + 100_000_000; atomic.AddInt64(&turns, 1) < end; {
		}
		time.Sleep(time.Millisecond)
	}
}

// Each read keeps the CPU busy in the kernel for a long time.
func longCalls() {
	file, err := os.Open("/dev/urandom")
	check(err)
	buffer := make([]byte, 64<<20)
	for {
		_, err = file.Read(buffer)
		check(err)
		spin(25 * time.Millisecond)
	}
}

func rawSleeps() {
	for {
		span := syscall.NsecToTimespec(int64(8 * time.Millisecond))
		syscall.RawSyscall(syscall.SYS_NANOSLEEP, uintptr(unsafe.Pointer(&span)), 0, 0)
		runtime.Gosched()
	}
}

//go:linkname procPin runtime.procPin
func procPin() int

//go:linkname procUnpin runtime.procUnpin
func procUnpin()

// One sleep with m.locks raised, as on a lock of the runtime whose holder waits for a CPU.
func runtimeSleep() {
	span := syscall.NsecToTimespec(int64(60 * time.Millisecond))
	procPin()
	for errno := syscall.EINTR; errno == syscall.EINTR; {
		_, _, errno = syscall.RawSyscall(syscall.SYS_NANOSLEEP, uintptr(unsafe.Pointer(&span)),
			uintptr(unsafe.Pointer(&span)), 0)
	}
	procUnpin()
	for {
		spin(time.Millisecond)
		runtime.Gosched()
	}
}

// Keeps the kernel's lock on the address space taken for writing.
func protections() {
	const both = syscall.PROT_READ | syscall.PROT_WRITE
	pages, err := syscall.Mmap(-1, 0, 256<<20, syscall.PROT_READ,
		syscall.MAP_PRIVATE|syscall.MAP_ANON|syscall.MAP_POPULATE)
	check(err)
	for {
		check(syscall.Mprotect(pages, both))
		check(syscall.Mprotect(pages, syscall.PROT_READ))
	}
}

func plannedSleeps() {
	for {
		sleepInKernel(8 * time.Millisecond)
		runtime.Gosched()
	}
}

func guest(stay time.Duration) {
	time.Sleep(stay)
}

func spawnSteadily(stay time.Duration) {
	for range time.Tick(20 * time.Millisecond) {
		for i := 0; i < 20; i++ {
			go guest(stay)
		}
	}
}
