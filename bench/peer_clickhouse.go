package main

import (
	"bufio"
	"cmp"
	"context"
	_ "embed"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

//go:embed clickhouse.js
var clickHouseScript string

// clickHouse is chDB, ClickHouse's embedded build, in a process that stays up.
// Its table is in memory, with a column for each day's bitmap: a row for each
// is slower, since a query must first copy the rows into one. It is for one caller at a time.
type clickHouse struct {
	cmd     *exec.Cmd
	queries io.Writer
	replies *bufio.Reader
}

// startClickHouse takes the folder in which npm has installed chdb.
func startClickHouse(ctx context.Context, installed, tempDir string) (*clickHouse, error) {
	cmd := exec.CommandContext(ctx, "node", "-e", clickHouseScript)
	cmd.Dir, cmd.Stderr = tempDir, os.Stderr
	cmd.Env = append(os.Environ(), "NODE_PATH="+filepath.Join(installed, "node_modules"))
	queries, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	replies, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	return &clickHouse{cmd, queries, bufio.NewReader(replies)}, cmd.Start()
}

func (c *clickHouse) kill() {
	_ = c.cmd.Process.Kill()
	_ = c.cmd.Wait()
}

func (c *clickHouse) ask(sql string) (string, error) {
	_, _ = fmt.Fprintln(c.queries, sql) // if it has gone, reading fails too
	reply, err := c.replies.ReadString('\n')
	if err != nil {
		return "", fmt.Errorf("ClickHouse has stopped: %w; give --chdb a folder in which you ran npm install chdb", err)
	}
	if strings.HasPrefix(reply, "error:") {
		return "", fmt.Errorf("ClickHouse: %.500s", reply)
	}
	return strings.TrimSpace(reply), nil
}

func (c *clickHouse) load(bitmaps map[string]*exactSet) error {
	var columns []string
	for name, users := range bitmaps {
		var ids []byte
		for id := range uint32(8 * len(users.bitmap)) {
			if users.has(id) {
				ids = binary.LittleEndian.AppendUint32(ids, id)
			}
		}
		if err := os.WriteFile(filepath.Join(c.cmd.Dir, name), ids, 0o600); err != nil {
			return err
		}
		columns = append(columns, fmt.Sprintf("(SELECT groupBitmapState(id) FROM file('%s', RowBinary, 'id UInt32')) AS %[1]s", name))
	}
	_, err := c.ask("CREATE TABLE days ENGINE = Memory AS SELECT " + strings.Join(columns, ", "))
	return err
}

func (c *clickHouse) add(name string, users []uint32) error {
	_, err := c.ask(fmt.Sprintf("ALTER TABLE days UPDATE %s = bitmapOr(%[1]s, bitmapBuild([%s]::Array(UInt32))) WHERE 1", name, strings.Join(idsOfNumbers(users...), ",")))
	return err
}

func (c *clickHouse) follow(r *recipe) tabulator {
	sql := r.sql()
	return func(context.Context) ([]int, error) {
		reply, err := c.ask(sql)
		if err != nil {
			return nil, err
		}
		return r.answer(mapSlice(strings.Fields(reply), func(field string) int {
			count, _ := strconv.Atoi(field) // anything else shows as a wrong answer
			return count
		})), nil
	}
}

// largestExpression is in calls. The planner expands every use of an alias, which
// takes seconds for an adder unless subqueries cut the expressions short.
const largestExpression = 100

func (r *recipe) sql() string {
	functions := map[string]string{"AND": "bitmapAnd", "OR": "bitmapOr", "XOR": "bitmapXor"}
	from, columns := "days", []string{"*"}
	nest := func() {
		from, columns = fmt.Sprintf("(SELECT %s FROM %s)", strings.Join(columns, ", "), from), []string{"*"}
	}
	var counts []string
	latest, calls := map[string]string{}, map[string]int{} // a recipe overwrites its bitmaps, which SQL cannot
	for i, step := range r.steps {
		sources := mapSlice(step.sources, func(name string) string { return cmp.Or(latest[name], name) })
		switch {
		case step.into != "":
			alias, value := fmt.Sprint("step", i), sources[0]
			calls[alias] = calls[value]
			for _, source := range sources[1:] {
				value = fmt.Sprintf("%s(%s, %s)", functions[step.operator], value, source)
				calls[alias] += 1 + calls[source]
			}
			latest[step.into], columns = alias, append(columns, value+" AS "+alias)
			if calls[alias] > largestExpression {
				nest()
				clear(calls)
			}
		case len(sources) == 1:
			counts = append(counts, fmt.Sprintf("bitmapCardinality(%s)", sources[0]))
		default:
			counts = append(counts, fmt.Sprintf("bitmapAndCardinality(%s, %s)", sources[0], sources[1]))
		}
	}
	nest()
	return fmt.Sprintf("SELECT %s FROM %s", strings.Join(counts, ", "), from)
}
