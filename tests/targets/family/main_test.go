package main

import "testing"

func TestProgram(*testing.T) {
	main()
}
