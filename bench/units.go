package main

import (
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

type unit string

const (
	inNumber   unit = "number"
	inSeconds  unit = "seconds"
	inBytes    unit = "bytes"
	inTimes    unit = "ratio"
	inFraction unit = "fraction"
)

func (u unit) format(f figure) string {
	value := float64(f)
	switch {
	case f.missing():
		return "-"
	case u == inTimes:
		return threeDigits(value) + "x"
	case u == inFraction:
		return threeDigits(100*value) + "%"
	case u == inSeconds:
		return withPrefix(value, " ", "s")
	case u == inBytes && value < 1:
		return threeDigits(value) + " B"
	case u == inBytes:
		return withPrefix(value, " ", "B")
	case value < 1:
		return threeDigits(value)
	}
	return withPrefix(value, "", "")
}

func withPrefix(value float64, space, symbol string) string {
	scaled, prefix := humanize.ComputeSI(roundToThreeDigits(value))
	return strings.TrimSpace(threeDigits(scaled) + space + prefix + symbol)
}

func threeDigits(value float64) string {
	return strconv.FormatFloat(roundToThreeDigits(value), 'f', -1, 64)
}

func roundToThreeDigits(value float64) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64) // it reads its own output
	return rounded
}

func withCommas(n int) string { return humanize.Comma(int64(n)) }
