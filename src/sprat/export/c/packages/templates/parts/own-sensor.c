/* Your sensor. Write these two here, or in a file of your own. Each returns whether it has succeeded. */
__attribute__((weak)) bool begin_sensor(void) { return true; }

@reading_comment@
__attribute__((weak)) bool read_sensor(@type@ *reading)
{
    (void)reading;
    STOP("There is no sensor yet. Write read_sensor.");
    return false;
}
