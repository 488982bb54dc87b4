/* The settings in --web.config.file, which has the format of Prometheus's exporter-toolkit.
 * Parsing touches no file. Any thread. */
#pragma once

#include "base/buffer.h"
#include "base/map.h"
#include "exporter/config/flags.h"

enum client_auth {
    CLIENT_CERT_NONE,
    CLIENT_CERT_REQUEST,
    CLIENT_CERT_REQUIRE_ANY,
    CLIENT_CERT_VERIFY_IF_GIVEN,
    CLIENT_CERT_REQUIRE_AND_VERIFY,
};

enum tls_version {
    TLS_1_2,
    TLS_1_3
};

/* Given in the configuration itself, or in a file; NULL where not given. */
struct pem {
    char *text, *file;
};

typedef char *string_value;

struct web_config {
    struct tls_settings {
        bool enabled;
        struct pem cert, key, client_ca;
        enum client_auth client_auth;
        string_list allowed_sans;
        enum tls_version min_version, max_version;
        string_list groups; /* curve_preferences, by GnuTLS's names */
        bool server_precedence;
    } tls;
    struct map headers; /* names to values, as string_value */
    struct map users;   /* names to bcrypt hashes, as string_value */
};

/* Returns 0, or -EINVAL with the cause in `error`. Either way, free the result. */
int web_config_parse(struct web_config *config, const char *text, size_t size,
                     struct buffer *error);
/* The protection that `before` has and `after` lacks, as a phrase that follows "it would"; or NULL.
 * Other passwords, certificates or names are a change of whom it admits, and no loss. */
const char *web_config_loss(const struct web_config *before, const struct web_config *after);
void web_config_free(struct web_config *config);
