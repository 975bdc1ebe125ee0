// Package build names the build that a program belongs to.
package build

// Number is set by the Makefile.
var Number = "dev"
