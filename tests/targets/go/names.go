package main

import (
	"reflect"
	"runtime"
	"sync"
)

func init() {
	loads["names"] = load{run: names}
}

var named sync.WaitGroup

type server struct{ requests int }

func (s *server) serve(requests int) {
	s.requests += requests
	named.Done()
}

func withoutArguments() {
	named.Done()
}

func withArguments(int, string) {
	named.Done()
}

func nameOf(function any) string {
	return runtime.FuncForPC(reflect.ValueOf(function).Pointer()).Name()
}

// names gives the number of goroutines that it started, under the runtime's name for the function.
func names() counts {
	closure := func() { named.Done() }
	named.Add(5)
	go withoutArguments()
	go withArguments(1, "one")
	go withArguments(2, "two")
	go new(server).serve(1)
	go closure()
	named.Wait()
	return counts{
		nameOf(withoutArguments): 1,
		nameOf(withArguments):    2,
		nameOf((*server).serve):  1,
		nameOf(closure):          1,
	}
}
