//go:build server

package main

import (
	"encoding/json"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

func init() {
	loads["serve"] = load{run: serve}
}

var requests atomic.Int64

func lookUpPrice() { spin(50 * time.Microsecond) }
func lookUpStock() { time.Sleep(time.Millisecond) }

func handle(w http.ResponseWriter, _ *http.Request) {
	var lookUps sync.WaitGroup
	lookUps.Go(lookUpPrice)
	lookUps.Go(lookUpStock)
	lookUps.Wait()
	_ = json.NewEncoder(w).Encode(counts{"requests": requests.Add(1)})
}

// serve gives the port on loopback at which it goes on serving.
func serve() counts {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	go http.Serve(listener, http.HandlerFunc(handle))
	return counts{"port": int64(listener.Addr().(*net.TCPAddr).Port)}
}
