package localserver

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/waits"
)

const followInterval = 200 * time.Millisecond

// CopyLog copies the server's log to w: its last tail lines, or all for 0. With
// follow it goes on until ctx ends, through restarts of the server.
func CopyLog(ctx context.Context, home config.Home, tail int, follow bool, w io.Writer) error {
	log, err := os.Open(home.LogFile())
	if err != nil {
		return fmt.Errorf("cannot read the local server's log: %w; only a server that aloft started in the background writes one", err)
	}
	defer log.Close()
	if tail > 0 {
		if err := seekTail(log, tail); err != nil {
			return err
		}
	}
	for {
		if _, err := io.Copy(w, log); err != nil || !follow {
			return err
		}
		if !waits.Sleep(ctx, followInterval) {
			return ctx.Err()
		}
	}
}

// seekTail moves to the start of the file's last lines.
func seekTail(file *os.File, lines int) error {
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	buffer := make([]byte, 64<<10)
	// The final byte is skipped: a newline there begins no line.
	for end := size - 1; end > 0; {
		start := max(0, end-int64(len(buffer)))
		block := buffer[:end-start]
		if _, err := file.ReadAt(block, start); err != nil {
			return err
		}
		for i := len(block) - 1; i >= 0; i-- {
			if block[i] != '\n' {
				continue
			}
			if lines--; lines == 0 {
				_, err := file.Seek(start+int64(i)+1, io.SeekStart)
				return err
			}
		}
		end = start
	}
	_, err = file.Seek(0, io.SeekStart)
	return err
}
