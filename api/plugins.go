package api

import "github.com/labstack/echo/v4"

func (t table) pluginRoutes() {}

// extend puts the plugins' middleware around a handler whose caller has passed the route's rule.
func (s *server) extend(next echo.HandlerFunc) echo.HandlerFunc { return next }
