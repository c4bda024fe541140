// The bits-and-blooms filter as a command. The script `build` gives its usage.
package main

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"time"

	"github.com/bits-and-blooms/bloom"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func key(line, encoding string) []byte {
	switch encoding {
	case "utf8", "raw":
		return []byte(line)
	case "i64be":
		return binary.BigEndian.AppendUint64(nil, uint64(must(strconv.ParseInt(line, 10, 64))))
	case "u64be":
		return binary.BigEndian.AppendUint64(nil, must(strconv.ParseUint(line, 10, 64)))
	case "u32be":
		return binary.BigEndian.AppendUint32(nil, uint32(must(strconv.ParseUint(line, 10, 32))))
	case "i64le":
		return binary.LittleEndian.AppendUint64(nil, uint64(must(strconv.ParseInt(line, 10, 64))))
	case "i32le":
		return binary.LittleEndian.AppendUint32(nil, uint32(must(strconv.ParseInt(line, 10, 32))))
	}
	panic(encoding)
}

func load(path string) *bloom.BloomFilter {
	filter, stored := &bloom.BloomFilter{}, must(os.ReadFile(path))
	switch filepath.Ext(path) {
	case ".json":
		return must(filter, json.Unmarshal(stored, filter))
	case ".gob":
		return must(filter, gob.NewDecoder(bytes.NewReader(stored)).Decode(filter))
	}
	must(filter.ReadFrom(bytes.NewReader(stored)))
	return filter
}

func save(filter *bloom.BloomFilter, path string) {
	file := must(os.Create(path))
	defer file.Close()
	switch filepath.Ext(path) {
	case ".json":
		must(0, json.NewEncoder(file).Encode(filter))
	case ".gob":
		must(0, gob.NewEncoder(file).Encode(filter))
	default:
		must(filter.WriteTo(file))
	}
}

func race(count, capacity int, prefix string) {
	keys := make([][]byte, 2*count)
	for i := range keys {
		keys[i] = []byte(prefix + strconv.Itoa(i))
	}
	// Clearing touches every page before the clock starts.
	filter := bloom.NewWithEstimates(uint(capacity), 0.01).ClearAll()
	runtime.GC()
	start := time.Now()
	for _, key := range keys[:count] {
		filter.Add(key)
	}
	// Add is faster than TestAndAdd, and doesn't say which keys were new.
	fmt.Print(time.Since(start).Nanoseconds(), " - ")
	for _, keys := range [][][]byte{keys[:count], keys[count:]} {
		yes, start := 0, time.Now()
		for _, key := range keys {
			if filter.Test(key) {
				yes++
			}
		}
		fmt.Print(time.Since(start).Nanoseconds(), " ", yes, " ")
	}
	sum := crc32.NewIEEE()
	must(filter.WriteTo(sum))
	fmt.Println(sum.Sum32())
}

func main() {
	args := os.Args[1:]
	if args[0] == "race" {
		race(must(strconv.Atoi(args[1])), must(strconv.Atoi(args[2])), args[3])
		return
	}
	filter, out := load(args[1]), bufio.NewWriter(os.Stdout)
	defer out.Flush()
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		if args[0] == "add" {
			filter.Add(key(lines.Text(), args[2]))
		} else if filter.Test(key(lines.Text(), args[2])) {
			fmt.Fprintln(out, lines.Text())
		}
	}
	if args[0] == "add" {
		save(filter, args[1])
	}
}
