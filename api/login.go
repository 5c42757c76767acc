package api

import (
	"context"
	"io"
	"net"
	"time"

	"github.com/gorilla/websocket"
	"github.com/labstack/echo/v4"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/prompt"
	"github.com/aloft-run/aloft/internal/rest"
)

const (
	// maxTyped is the largest message from a terminal.
	maxTyped = 64 << 10
	// promptTimeout bounds the sending of one prompt.
	promptTimeout = 30 * time.Second
)

func (t table) loginRoutes() {
	t.add("POST /login", users(nothing).as("site.login"), bind(t.login))
	t.add("GET /ssh-interactive-auth", users(aPrompt), t.interactiveAuth)
	t.siteAccountRoutes()
}

func (s *server) login(c echo.Context, body rest.LoginBody) error {
	if body.Site == "" {
		return invalid("site is missing; `aloft login` lists the sites")
	}
	noteObject(c.Request().Context(), "site %s", body.Site)
	if body.InstallKey {
		noteDetail(c.Request().Context(), "to install the key")
	}
	return s.inquire(c, domain.RequestLogin, domain.Params{Infra: body.Site, InstallKey: body.InstallKey})
}

// interactiveAuth relays raw bytes between the caller's terminal and a login that has questions.
func (s *server) interactiveAuth(c echo.Context) error {
	decline, err := boolParam(c, "decline", false)
	if err != nil {
		return err
	}
	questions, err := boolParam(c, "questions", false)
	if err != nil {
		return err
	}
	if !websocket.IsWebSocketUpgrade(c.Request()) {
		return invalid("this route is a WebSocket; use `aloft login SITE`")
	}
	var login net.Conn
	if session := c.QueryParam("session_id"); decline {
		err = s.Prompts.Decline(session, caller(c))
	} else if login, err = s.Prompts.Join(session, caller(c)); err == nil {
		defer login.Close()
	}
	if err != nil {
		return err
	}
	ws, err := new(websocket.Upgrader).Upgrade(c.Response(), c.Request(), nil)
	if err != nil {
		return nil // Upgrade has answered
	}
	defer ws.Close()
	if login != nil {
		relayTerminal(c.Request().Context(), ws, login, questions)
	}
	end := signedOut(c, clientClosed)
	_ = ws.WriteControl(websocket.CloseMessage, websocket.FormatCloseMessage(end.code, closeReason(end.reason)), time.Now().Add(time.Second))
	return nil
}

// relayTerminal returns when the login is over or the terminal is gone. With questions, a [rest.Question] follows each.
func relayTerminal(ctx context.Context, ws *websocket.Conn, login net.Conn, questions bool) {
	defer context.AfterFunc(ctx, func() { _ = login.Close() })()
	ws.SetReadLimit(maxTyped)
	go func() {
		defer login.Close()
		for {
			_, typed, err := ws.NextReader()
			if err != nil {
				return
			}
			if _, err := io.Copy(login, typed); err != nil {
				return
			}
		}
	}()
	for buf := make([]byte, 4096); ; {
		n, err := login.Read(buf)
		if err != nil {
			return
		}
		_ = ws.SetWriteDeadline(time.Now().Add(promptTimeout))
		for _, piece := range prompt.Split(buf[:n]) {
			if len(piece.Text) > 0 && ws.WriteMessage(websocket.BinaryMessage, piece.Text) != nil {
				return
			}
			if piece.Asks && questions && ws.WriteJSON(rest.Question{Echo: piece.Echo}) != nil {
				return
			}
		}
	}
}
