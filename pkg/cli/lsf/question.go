package lsf

import (
	"bufio"
	"os"
	"strings"
)

// Agrees asks until it gets a yes or a no, and takes the end of input for a no. Without a terminal it asks nothing, and agrees.
func Agrees(in *os.File, show func(prompt string), question string) bool {
	if !isTerminal(in) {
		return true
	}
	for lines := bufio.NewScanner(in); ; {
		show(question + " [y/n] ")
		more := lines.Scan()
		switch answer := strings.ToLower(strings.TrimSpace(lines.Text())); {
		case answer == "y", answer == "yes":
			return true
		case answer == "n", answer == "no", !more:
			return false
		}
	}
}
