//go:build go1.23 && !nopull

package main

import "iter"

func init() {
	loads["pull"] = load{run: pull}
}

func consumer(resumes chan<- int64) {
	next, stop := iter.Pull(func(yield func(int) bool) {
		for i := 0; i < 500 && yield(i); i++ {
		}
	})
	defer stop()
	count := int64(0)
	for more := true; more; count++ {
		_, more = next()
	}
	resumes <- count
}

// pull gives the number of switches to the iterator. Each is followed by one back.
func pull() counts {
	resumes := make(chan int64, 1)
	go consumer(resumes)
	return counts{"resumes": <-resumes}
}
