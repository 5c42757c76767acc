-- PostgreSQL's image gives this file to psql once, when its volume is empty.
\getenv aloft_password ALOFT_DB_PASSWORD
\getenv temporal_password TEMPORAL_DB_PASSWORD

CREATE ROLE aloft LOGIN PASSWORD :'aloft_password';
CREATE ROLE temporal LOGIN PASSWORD :'temporal_password';
CREATE DATABASE aloft OWNER aloft;
CREATE DATABASE temporal OWNER temporal;
CREATE DATABASE temporal_visibility OWNER temporal;
REVOKE ALL ON DATABASE aloft, temporal, temporal_visibility FROM PUBLIC;
