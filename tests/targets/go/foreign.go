//go:build foreign

package main

/*
#include <unistd.h>

// These move Go's own thread-local away from its usual offset.
__thread long calls[15];

static void nap(void)
{
    calls[0]++;
    usleep(100);
}
*/
import "C"

func init() {
	foreignCall = func() { C.nap() }
}
