// Command compat is the commands of Slurm and Torque, which are links to it.
package main

func main() {}
