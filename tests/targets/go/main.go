// Loads with known answers, for the end-to-end tests.
//
// `loads NAME [ARG]` prints "ready", runs that load once it has read a line, prints what the load
// counted as one JSON object, and exits when its standard input ends.
package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
	"runtime/debug"
)

type counts map[string]int64

type load struct {
	prepare func() // before "ready"; may be nil
	run     func() counts
}

var loads = map[string]load{}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	if len(os.Args) < 2 || loads[os.Args[1]].run == nil {
		log.Fatal("usage: loads NAME [ARG]")
	}
	chosen := loads[os.Args[1]]
	// A collection adds slices that a load cannot count, so only runtime.GC starts one.
	debug.SetGCPercent(-1)
	if chosen.prepare != nil {
		chosen.prepare()
	}
	fmt.Println("ready")
	input := bufio.NewReader(os.Stdin)
	_, err := input.ReadString('\n')
	check(err)
	check(json.NewEncoder(os.Stdout).Encode(chosen.run()))
	_, err = io.Copy(io.Discard, input)
	check(err)
}
