alignas(16) static unsigned char arena[@NAME@_ARENA_BYTES];
static @type@ input[@NAME@_INPUT_SIZE];
static float output[@NAME@_OUTPUT_SIZE];
static uint32_t filled;

@show@
static void begin_model(void)
{
    if (@name@_selftest(arena) != 0) STOP("The self-test failed: this chip does not agree with Python.");
    if (!begin_sensor()) STOP("The sensor does not answer.");
    start_clock();
}

/* Fills a sample and classifies it. The clock then starts anew, so a prediction may take any time. */
static void take_reading(void)
{
    uint32_t periods = wait_for_clock();
    @type@ *const reading = input + filled;
    if (periods > @most_periods@) STOP("The readings come too slowly for the model's sample rate.");
    if (!read_sensor(reading)) STOP("The sensor has stopped answering.");
    /* A late reading stands in for those that were missed, which keeps the rate. */
    for (filled += @reading_size@; --periods && filled < @NAME@_INPUT_SIZE; filled += @reading_size@)
        memcpy(input + filled, reading, @reading_size@ * sizeof *reading);
    if (filled < @NAME@_INPUT_SIZE) return;
    show(@name@_predict(input, output, arena), output);
    filled = 0;
    start_clock();
}
