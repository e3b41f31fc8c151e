package main

import (
	"bytes"
	"cmp"
	"fmt"
	"html"
	"math"
	"slices"
)

const (
	chartWidth, chartHeight = 900, 520
	plotLeft, plotRight     = 90, 660
	plotTop, plotBottom     = 75, 455
	labelHeight             = 16

	ourColour, peerColour, gridColour = "#0b62c4", "#9a5b13", "#e2e2e2"
)

// logAxis places values on whole powers of ten.
type logAxis struct {
	lowest, highest int // exponents
	from, to        float64
}

func newLogAxis(values []float64, from, to float64) logAxis {
	lowest := int(math.Floor(math.Log10(slices.Min(values))))
	return logAxis{lowest, max(lowest+1, int(math.Ceil(math.Log10(slices.Max(values))))), from, to}
}

func (a logAxis) place(value float64) float64 {
	return a.from + (a.to-a.from)*(math.Log10(value)-float64(a.lowest))/float64(a.highest-a.lowest)
}

func (a logAxis) ticks() []float64 {
	var ticks []float64
	for exponent := a.lowest; exponent <= a.highest; exponent++ {
		ticks = append(ticks, math.Pow10(exponent))
	}
	return ticks
}

type canvas struct{ svg bytes.Buffer }

func (c *canvas) text(x, y float64, attributes, text string) {
	fmt.Fprintf(&c.svg, "<text x='%.1f' y='%.1f' %s>%s</text>\n", x, y, attributes, html.EscapeString(text))
}

func (c *canvas) line(x1, y1, x2, y2 float64, colour, attributes string) {
	fmt.Fprintf(&c.svg, "<line x1='%.1f' y1='%.1f' x2='%.1f' y2='%.1f' stroke='%s' %s/>\n", x1, y1, x2, y2, colour, attributes)
}

// The floors keep a run that was too short to measure on a logarithmic axis.
func chartCost(c trial) float64  { return max(c.cpuPerMark(), 1e-12) }
func chartDelay(c trial) float64 { return max(c.medianDelay(), 1e-6) }

// drawChart plots the sweep's Redis cost against its freshness as SVG, with each peer's cost as a level.
func drawChart(description string, sweep, peers []trial) []byte {
	x := newLogAxis(mapSlice(sweep, chartDelay), plotLeft, plotRight)
	y := newLogAxis(mapSlice(slices.Concat(sweep, peers), chartCost), plotBottom, plotTop)

	var c canvas
	fmt.Fprintf(&c.svg, "<svg xmlns='http://www.w3.org/2000/svg' width='%[1]d' height='%[2]d' "+
		"viewBox='0 0 %[1]d %[2]d' font-family='sans-serif' font-size='12'>\n", chartWidth, chartHeight)
	c.svg.WriteString("<rect width='100%' height='100%' fill='white'/>\n")
	c.text(plotLeft, 30, "font-size='18' font-weight='bold'", "Redis cost against freshness")
	c.text(plotLeft, 50, "fill='#555'", description)
	c.drawAxes(x, y)
	c.drawPeers(y, peers)
	c.drawSweep(x, y, sweep)
	c.svg.WriteString("</svg>\n")
	return c.svg.Bytes()
}

func (c *canvas) drawAxes(x, y logAxis) {
	for _, tick := range x.ticks() {
		c.line(x.place(tick), plotTop, x.place(tick), plotBottom, gridColour, "")
		c.text(x.place(tick), plotBottom+20, "text-anchor='middle'", inSeconds.format(tick))
	}
	for _, tick := range y.ticks() {
		c.line(plotLeft, y.place(tick), plotRight, y.place(tick), gridColour, "")
		c.text(plotLeft-8, y.place(tick)+4, "text-anchor='end'", inSeconds.format(tick))
	}
	c.text((plotLeft+plotRight)/2, plotBottom+45, "text-anchor='middle'", "median time until another process sees a mark")
	c.text(-(plotTop+plotBottom)/2, 24, "text-anchor='middle' transform='rotate(-90)'", "Redis CPU per mark")
}

func (c *canvas) drawPeers(y logAxis, peers []trial) {
	costliestFirst := slices.SortedFunc(slices.Values(peers), func(a, b trial) int {
		return cmp.Compare(chartCost(b), chartCost(a))
	})
	var labelY float64
	for _, peer := range costliestFirst {
		level := y.place(chartCost(peer))
		labelY = max(level, labelY+labelHeight)
		c.line(plotLeft, level, plotRight, level, peerColour, "stroke-dasharray='5 4'")
		c.line(plotRight, level, plotRight+14, labelY, peerColour, "")
		c.text(plotRight+18, labelY+4, "fill='"+peerColour+"'", peer.title)
	}
}

func (c *canvas) drawSweep(x, y logAxis, sweep []trial) {
	for i, point := range sweep {
		px, py := x.place(chartDelay(point)), y.place(chartCost(point))
		if i > 0 {
			c.line(x.place(chartDelay(sweep[i-1])), y.place(chartCost(sweep[i-1])), px, py, ourColour, "stroke-width='2'")
		}
		fmt.Fprintf(&c.svg, "<circle cx='%.1f' cy='%.1f' r='4.5' fill='%s'/>\n", px, py, ourColour)
		c.text(px, py-11, "text-anchor='middle' fill='"+ourColour+"'", point.flushInterval.String())
	}
	c.text(plotRight+18, plotBottom+20, "fill='"+ourColour+"'", "● rollcall, by flush interval")
}
