// `exec PROGRAM ARG...` becomes that program once it has read a byte.
package main

import (
	"log"
	"os"
	"syscall"
)

func main() {
	if _, err := os.Stdin.Read(make([]byte, 1)); err != nil {
		log.Fatal(err)
	}
	log.Fatal(syscall.Exec(os.Args[1], os.Args[1:], os.Environ()))
}
