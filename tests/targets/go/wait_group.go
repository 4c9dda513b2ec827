//go:build go1.25

package main

import "sync"

func init() {
	wrappings = append(wrappings, wrapping{new(sync.WaitGroup).Go, underWaitGroup})
}

func underWaitGroup() { take() }
