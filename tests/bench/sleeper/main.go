// A small program with a few goroutines that mostly sleep. It ends at SIGINT or SIGTERM.
package main

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

func main() {
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, os.Interrupt, syscall.SIGTERM)
	for i := 0; i < 4; i++ {
		go func() {
			for {
				time.Sleep(10 * time.Millisecond)
			}
		}()
	}
	fmt.Println("ready")
	<-stop
}
