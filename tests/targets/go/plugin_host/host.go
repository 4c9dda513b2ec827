// `plugin_host FILE` prints "ready". After a line it loads the plugin, and after another runs it.
package main

import (
	"bufio"
	"fmt"
	"os"
	"plugin"
)

func main() {
	input := bufio.NewScanner(os.Stdin)
	fmt.Println("ready")
	input.Scan()
	loaded, err := plugin.Open(os.Args[1])
	if err != nil {
		panic(err)
	}
	run, err := loaded.Lookup("Run")
	if err != nil {
		panic(err)
	}
	fmt.Println("{}")
	input.Scan()
	fmt.Printf("{\"slices\":%d}\n", run.(func() int)())
	for input.Scan() {
	}
}
