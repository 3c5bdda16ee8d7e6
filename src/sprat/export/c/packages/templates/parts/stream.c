alignas(16) static unsigned char arena[@NAME@_STREAM_ARENA_BYTES > @NAME@_ARENA_BYTES ?
                                       @NAME@_STREAM_ARENA_BYTES : @NAME@_ARENA_BYTES];
static @name@_stream stream;

@show@
static void begin_model(void)
{
    if (@name@_selftest(arena) != 0) STOP("The self-test failed: this chip does not agree with Python.");
    if (!begin_sensor()) STOP("The sensor does not answer.");
    @name@_stream_init(&stream);
    start_clock();
}

static void take_reading(void)
{
    uint32_t periods = wait_for_clock();
    @type@ reading[@reading_size@];
    if (periods > @most_periods@) STOP("This chip is too slow for the model's sample rate.");
    if (!read_sensor(reading)) STOP("The sensor has stopped answering.");
    /* A late reading stands in for those that were missed. To miss none, take them from a FIFO or a queue. */
    while (periods--) show(@name@_stream_push(&stream, reading, arena), stream.smoothed);
}
