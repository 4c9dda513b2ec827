// Go code for tests/targets/c/go_host.c to call, as a shared library or an archive.
package main

import "C"

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const yields = 100

var (
	started sync.Once
	slices  int64
)

func reindex() {
	for i := 0; i < yields; i++ {
		runtime.Gosched()
	}
	atomic.StoreInt64(&slices, yields+1)
	select {}
}

// Filter gives the number of slices that reindex has had, once that is final, or else 0.
//
//export Filter
func Filter() int64 {
	started.Do(func() { go reindex() })
	for start := time.Now(); time.Since(start) < 200*time.Microsecond; {
	}
	return atomic.LoadInt64(&slices)
}

func main() {}
