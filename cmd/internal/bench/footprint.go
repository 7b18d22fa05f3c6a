package bench

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
)

// footprint is the memory of a process and its descendants, in bytes. Build processes share their parent's program, whose pages count once.
func footprint(pid int) (total int) {
	children := childrenByParent()
	for queue := []int{pid}; len(queue) > 0; queue = queue[1:] {
		total += residentSize(queue[0], "RssAnon")
		queue = append(queue, children[queue[0]]...)
	}
	return total + residentSize(pid, "RssFile")
}

func childrenByParent() map[int][]int {
	// A child that has not yet called exec reports its parent's memory as its own.
	const parentField, flagsField, notYetExecuted = 1, 6, 0x40
	children := map[int][]int{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
		if len(fields) <= flagsField {
			continue
		}
		parent, _ := strconv.Atoi(fields[parentField])
		if flags, _ := strconv.Atoi(fields[flagsField]); flags&notYetExecuted == 0 {
			children[parent] = append(children[parent], pid)
		}
	}
	return children
}

// residentSize is zero for a process that has ended.
func residentSize(pid int, kind string) (bytes int) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), kind+":")
	_, _ = fmt.Sscan(rest, &bytes)
	return bytes << 10
}

// watchFootprint samples until the function that it returns is called, which gives the peak in MiB.
func watchFootprint(pid int) (peak func() int) {
	stop, result := make(chan struct{}), make(chan int)
	go func() {
		for highest := 0; ; {
			highest = max(highest, footprint(pid))
			select {
			case <-stop:
				result <- highest >> 20
				return
			case <-time.After(100 * time.Millisecond):
			}
		}
	}()
	return func() int {
		close(stop)
		return <-result
	}
}
