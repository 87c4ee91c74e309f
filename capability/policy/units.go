package policy

import (
	"errors"
	"math"
	"math/big"
	"strings"
	"time"

	"github.com/writlet/writlet/internal/strictjson"
)

// A leading zero is left out: YAML may read it as octal.
var term = lazyRegexp(`^((?:0|[1-9]\d{0,19})(?:\.\d{1,20})?)\pZ*(\pL*)\pZ*`)

var (
	countUnits = map[string]int64{"": 1}
	sizeUnits  = map[string]int64{
		"": 1, "b": 1, "bytes": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12,
		"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40,
	}
	timeUnits = map[string]time.Duration{
		"ns": 1, "us": time.Microsecond, "µs": time.Microsecond, "ms": time.Millisecond,
		"s": time.Second, "sec": time.Second, "second": time.Second, "seconds": time.Second,
		"m": time.Minute, "min": time.Minute, "minute": time.Minute, "minutes": time.Minute,
		"h": time.Hour, "hour": time.Hour, "hours": time.Hour,
		"d": day, "day": day, "days": day, "w": 7 * day, "week": 7 * day, "weeks": 7 * day,
	}
)

const day = 24 * time.Hour

// cutTerm reads a number and its unit from the start of text, without rounding.
func cutTerm[T ~int64](text string, units map[string]T) (value T, rest string, ok bool) {
	m := term().FindStringSubmatch(text)
	// 1.000 is a thousand in much of the world, and 1M may be a month.
	if m == nil || m[2] == "M" || m[2] == "" && strings.Contains(m[1], ".") {
		return 0, "", false
	}
	unit, known := units[strings.ToLower(m[2])]
	n, _ := new(big.Rat).SetString(m[1]) // term matches decimals only
	n.Mul(n, big.NewRat(int64(unit), 1))
	return T(n.Num().Int64()), text[len(m[0]):], known && n.IsInt() && n.Num().IsInt64()
}

func parseCount(text string) (int64, error) {
	n, rest, ok := cutTerm(text, countUnits)
	if !ok || rest != "" || n > strictjson.MaxInteger {
		return 0, errors.New("expected a whole number from 0 to 2^53-1 in plain digits, such as 500")
	}
	return n, nil
}

func parseSize(text string) (int64, error) {
	n, rest, ok := cutTerm(text, sizeUnits)
	if !ok || rest != "" || n > strictjson.MaxInteger {
		return 0, errors.New("expected a whole number of bytes below 8 PiB, such as 4096, 100MB or 1.5GiB")
	}
	return n, nil
}

func parseDuration(text string) (time.Duration, error) {
	var sum time.Duration
	for {
		d, rest, ok := cutTerm(text, timeUnits)
		if !ok || d > math.MaxInt64-sum || rest == "" && sum+d == 0 {
			return 0, errors.New("expected a length of time above zero, such as 90s, 10m, 1h30m or 7d")
		}
		sum, text = sum+d, rest
		if text == "" {
			return sum, nil
		}
	}
}
