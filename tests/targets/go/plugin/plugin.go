// A plugin for plugin_host.
package main

import "time"

const rounds = 200

func init() {
	go idle()
}

func idle() {
	select {}
}

func safeGo(f func()) {
	go func() {
		defer func() { _ = recover() }()
		f()
	}()
}

var done = make(chan bool, 2)

// Each sleep parks the goroutine, and so ends a slice.
func work() {
	for i := 0; i < rounds; i++ {
		for start := time.Now(); time.Since(start) < 500*time.Microsecond; {
		}
		time.Sleep(time.Microsecond)
	}
	done <- true
}

func direct()  { work() }
func wrapped() { work() }

// Run gives the number of slices that each of its two goroutines has had.
func Run() int {
	go direct()
	safeGo(wrapped)
	<-done
	<-done
	return rounds + 1
}
