// `exec PROGRAM ARG...` prints "ready", and becomes that program once it has read a byte.
package main

import (
	"fmt"
	"log"
	"os"
	"syscall"
)

func main() {
	fmt.Println("ready")
	if _, err := os.Stdin.Read(make([]byte, 1)); err != nil {
		log.Fatal(err)
	}
	log.Fatal(syscall.Exec(os.Args[1], os.Args[1:], os.Environ()))
}
