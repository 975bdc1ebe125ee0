// Command empty does nothing, in the least time that a Go program can.
package main

func main() {}
