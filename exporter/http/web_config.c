#include "exporter/http/web_config.h"

#include "exporter/http/yaml_reader.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#define BCRYPT_ALPHABET "./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
#define BCRYPT_LENGTH 60
#define BCRYPT_MIN_COST 4
#define BCRYPT_MAX_COST 15 /* seconds for one check; each step doubles that */
#define MAX_HEADER_LENGTH 1024

struct setting {
    const char *name;
    value_reader *read; /* NULL if the setting is not supported */
    size_t offset;
    const char *reason; /* why not */
};

/* Sets the index of the value among `choices`, which end with NULL. */
static int choose(struct reader *reader, const char *text, const char *const *choices,
                  unsigned *index)
{
    AUTO_BUFFER struct buffer all = {0};

    for (*index = 0; choices[*index]; ++*index) {
        if (strcasecmp(text, choices[*index]) == 0)
            return 0;
        buffer_printf(&all, "%s%s", *index ? ", " : "", choices[*index]);
    }
    return reader_refuse(reader, "\"%s\" is not supported; give one of %s", text,
                         buffer_text(&all));
}

#define CHOICES(...) ((const char *const[]){__VA_ARGS__, NULL})

static int read_choice(struct reader *reader, const char *const *choices, unsigned *index)
{
    const char *text;

    return read_scalar(reader, &text) ?: choose(reader, text, choices, index);
}

static int read_string(struct reader *reader, void *target)
{
    const char *text;
    int error = read_scalar(reader, &text);

    *(char **)target = xstrdup(text);
    return error;
}

static int read_bool(struct reader *reader, void *target)
{
    unsigned index = 0;
    int error = read_choice(reader, CHOICES("false", "true", "no", "yes", "off", "on"), &index);

    *(bool *)target = index % 2;
    return error;
}

static int read_client_auth(struct reader *reader, void *target)
{
    return read_choice(reader,
                       CHOICES("NoClientCert", "RequestClientCert", "RequireAnyClientCert",
                               "VerifyClientCertIfGiven", "RequireAndVerifyClientCert"),
                       target);
}

static int read_version(struct reader *reader, void *target)
{
    return read_choice(reader, CHOICES("TLS12", "TLS13"), target);
}

static int read_san(struct reader *reader, void *list)
{
    return read_string(reader, vec_push((string_list *)list));
}

static int read_sans(struct reader *reader, void *list)
{
    int error = read_list(reader, read_san, list);

    if (!error && !((string_list *)list)->count)
        return reader_refuse(reader, "an empty list admits no one; name a client, or remove it");
    return error;
}

static int read_curve(struct reader *reader, void *list)
{
    static const char *const groups[] = {"SECP256R1", "SECP384R1", "SECP521R1", "X25519"};
    unsigned index = 0;

    if (read_choice(reader, CHOICES("CurveP256", "CurveP384", "CurveP521", "X25519"), &index))
        return -EINVAL;
    *vec_push((string_list *)list) = xstrdup(groups[index]);
    return 0;
}

static int read_curves(struct reader *reader, void *list)
{
    return read_list(reader, read_curve, list);
}

static int read_http2(struct reader *reader, UNUSED void *target)
{
    bool wanted;

    if (read_bool(reader, &wanted))
        return -EINVAL;
    return wanted ? reader_refuse(reader, "HTTP/2 is not supported; set it to false") : 0;
}

static void store(struct map *map, const char *key, const char *value)
{
    char **place = map_put(map, key, strlen(key), sizeof(*place), NULL);

    free(*place);
    *place = xstrdup(value);
}

static int read_header(struct reader *reader, void *headers)
{
    const char *const *names =
        CHOICES("X-Content-Type-Options", "X-Frame-Options", "X-XSS-Protection",
                "Content-Security-Policy", "Strict-Transport-Security");
    const char *const *values[] = {CHOICES("nosniff"), CHOICES("deny", "sameorigin")};
    const char *value;
    unsigned name, ignored;

    if (choose(reader, reader_key(reader), names, &name) || read_scalar(reader, &value) ||
        (name < ARRAY_SIZE(values) && choose(reader, value, values[name], &ignored)))
        return -EINVAL;

    size_t length = 0;

    while (isprint((unsigned char)value[length]))
        length++;
    if (!length || value[length] || length > MAX_HEADER_LENGTH)
        return reader_refuse(reader, "give one line of up to %d ASCII characters",
                             MAX_HEADER_LENGTH);
    store(headers, names[name], value);
    return 0;
}

static int read_headers(struct reader *reader, void *headers)
{
    return read_mapping(reader, read_header, headers);
}

/* $2y$10$ and 53 characters. Returns the cost, or -1. */
static int bcrypt_cost(const char *hash)
{
    bool valid = strlen(hash) == BCRYPT_LENGTH && starts_with(hash, "$2") &&
                 strchr("aby", hash[2]) && hash[3] == '$' && strspn(hash + 4, "0123456789") == 2 &&
                 hash[6] == '$' && !hash[7 + strspn(hash + 7, BCRYPT_ALPHABET)];

    return valid ? (int)strtol(hash + 4, NULL, 10) : -1;
}

static int read_user(struct reader *reader, void *users)
{
    const char *hash;

    if (read_scalar(reader, &hash))
        return -EINVAL;
    if (strchr(reader_key(reader), ':'))
        return reader_refuse(reader, "a user's name cannot hold a colon");

    int cost = bcrypt_cost(hash);

    /* The value is not quoted, since it may be the password itself. */
    if (cost < BCRYPT_MIN_COST || cost > BCRYPT_MAX_COST)
        return reader_refuse(reader,
                             "not a bcrypt hash with a cost from %d to %d; make one with "
                             "htpasswd -nBC 10 \"\"",
                             BCRYPT_MIN_COST, BCRYPT_MAX_COST);
    store(users, reader_key(reader), hash);
    return 0;
}

static int read_users(struct reader *reader, void *users)
{
    return read_mapping(reader, read_user, users);
}

struct section {
    const struct setting *settings; /* up to one with no name */
    struct web_config *config;
    bool used;
};

static int read_setting(struct reader *reader, void *context)
{
    struct section *section = context;
    const struct setting *setting = section->settings;

    while (setting->name && strcmp(setting->name, reader_key(reader)) != 0)
        setting++;
    if (!setting->name)
        return reader_refuse(reader, "unknown setting; check its spelling and indentation");
    if (reader_is_empty(reader))
        return 0;
    if (!setting->read)
        return reader_refuse(reader, "not supported, as %s; remove it", setting->reason);
    section->used = true;
    return setting->read(reader, (char *)section->config + setting->offset);
}

#define AT(member) .offset = offsetof(struct web_config, member)

static int read_tls(struct reader *reader, void *config)
{
    static const struct setting settings[] = {
        {"cert", read_string, AT(tls.cert.text)},
        {"cert_file", read_string, AT(tls.cert.file)},
        {"key", read_string, AT(tls.key.text)},
        {"key_file", read_string, AT(tls.key.file)},
        {"client_ca", read_string, AT(tls.client_ca.text)},
        {"client_ca_file", read_string, AT(tls.client_ca.file)},
        {"client_auth_type", read_client_auth, AT(tls.client_auth)},
        {"client_allowed_sans", read_sans, AT(tls.allowed_sans)},
        {"min_version", read_version, AT(tls.min_version)},
        {"max_version", read_version, AT(tls.max_version)},
        {"curve_preferences", read_curves, AT(tls.groups)},
        {"prefer_server_cipher_suites", read_bool, AT(tls.server_precedence)},
        {"cipher_suites", .reason = "only ECDHE with AES-GCM or ChaCha20 is ever offered"},
        {0},
    };
    struct section section = {settings, config, false};
    int error = read_mapping(reader, read_setting, &section);

    section.config->tls.enabled = section.used;
    return error;
}

static int read_http(struct reader *reader, void *config)
{
    static const struct setting settings[] = {
        {"http2", read_http2, .offset = 0},
        {"headers", read_headers, AT(headers)},
        {0},
    };

    return read_mapping(reader, read_setting, &(struct section){settings, config, false});
}

static int read_root(struct reader *reader, void *config)
{
    static const struct setting settings[] = {
        {"tls_server_config", read_tls, .offset = 0},
        {"http_server_config", read_http, .offset = 0},
        {"basic_auth_users", read_users, AT(users)},
        {"rate_limit", .reason = "the server has fixed limits of its own"},
        {0},
    };

    return read_mapping(reader, read_setting, &(struct section){settings, config, false});
}

static bool verifies_certificate(const struct tls_settings *tls)
{
    return tls->client_auth >= CLIENT_CERT_VERIFY_IF_GIVEN;
}

static const char *contradiction(const struct tls_settings *tls)
{
    bool verifies = verifies_certificate(tls);

    if (!tls->cert.text == !tls->cert.file)
        return "give one of cert_file and cert";
    if (!tls->key.text == !tls->key.file)
        return "give one of key_file and key";
    if (verifies && !tls->client_ca.text == !tls->client_ca.file)
        return "this client_auth_type needs one of client_ca_file and client_ca";
    if (!verifies && (tls->client_ca.text || tls->client_ca.file))
        return "client_ca_file and client_ca need a client_auth_type that verifies, such as "
               "RequireAndVerifyClientCert";
    if (tls->allowed_sans.count && tls->client_auth != CLIENT_CERT_REQUIRE_AND_VERIFY)
        return "client_allowed_sans needs client_auth_type: RequireAndVerifyClientCert";
    if (tls->min_version > tls->max_version)
        return "min_version is above max_version";
    return NULL;
}

int web_config_parse(struct web_config *config, const char *text, size_t size, struct buffer *error)
{
    *config = (struct web_config){.tls = {.max_version = TLS_1_3, .server_precedence = true}};
    if (read_document(text, size, error, read_root, config))
        return -EINVAL;

    const char *cause = config->tls.enabled ? contradiction(&config->tls) : NULL;

    if (cause)
        buffer_printf(error, "tls_server_config: %s", cause);
    return cause ? -EINVAL : 0;
}

static bool requires_certificate(const struct tls_settings *tls)
{
    return tls->client_auth == CLIENT_CERT_REQUIRE_ANY ||
           tls->client_auth == CLIENT_CERT_REQUIRE_AND_VERIFY;
}

static bool lacks_a_header(const struct web_config *before, const struct web_config *after)
{
    map_for_each(string_value, value, &before->headers)
        if (!map_find(&after->headers, map_key(value), strlen(map_key(value))))
            return true;
    return false;
}

const char *web_config_loss(const struct web_config *before, const struct web_config *after)
{
    const struct tls_settings *old = &before->tls, *new = &after->tls;
    const struct {
        bool lost;
        const char *what;
    } losses[] = {
        {old->enabled && !new->enabled, "turn TLS off"},
        {before->users.count && !after->users.count, "turn passwords off"},
        {requires_certificate(old) && !requires_certificate(new),
         "admit clients with no certificate"},
        {verifies_certificate(old) && !verifies_certificate(new),
         "stop verifying client certificates"},
        {old->allowed_sans.count && !new->allowed_sans.count, "remove client_allowed_sans"},
        {old->min_version > new->min_version, "lower min_version"},
        {old->max_version > new->max_version, "lower max_version"},
        {old->groups.count && !new->groups.count, "remove curve_preferences"},
        {lacks_a_header(before, after), "remove one of the headers"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(losses); i++)
        if (losses[i].lost)
            return losses[i].what;
    return NULL;
}

void web_config_free(struct web_config *config)
{
    struct pem *pems[] = {&config->tls.cert, &config->tls.key, &config->tls.client_ca};
    struct map *maps[] = {&config->headers, &config->users};

    for (size_t i = 0; i < ARRAY_SIZE(pems); i++) {
        free(pems[i]->text);
        free(pems[i]->file);
    }
    for (size_t i = 0; i < ARRAY_SIZE(maps); i++) {
        map_for_each(string_value, value, maps[i])
            free(*value);
        map_free(maps[i]);
    }
    string_list_free(&config->tls.allowed_sans);
    string_list_free(&config->tls.groups);
}
