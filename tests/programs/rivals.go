// The same as rivals.c.
package main

import (
	"os"
	"runtime"
	"time"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

//go:noinline
func saveJournal(file *os.File, journal []byte) {
	_, err := file.WriteAt(journal, 0)
	check(err)
}

//go:noinline
func protectJournal(file *os.File) {
	check(file.Chmod(0o600))
}

func main() {
	runtime.GOMAXPROCS(2)
	file, err := os.CreateTemp("/dev/shm", "journal")
	check(err)
	check(os.Remove(file.Name()))
	go func() {
		for journal := make([]byte, 32<<20); ; {
			saveJournal(file, journal)
		}
	}()
	for waits := 0; waits < 20; time.Sleep(time.Millisecond) {
		start := time.Now()
		protectJournal(file)
		if time.Since(start) > time.Millisecond {
			waits++
		}
	}
}
