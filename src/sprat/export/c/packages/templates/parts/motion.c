@driver@
/*
 * read_motion gives x, y and z of the acceleration in g, and then of the rotation in degrees a second.
 * Each channel takes one of these, times a factor that makes it the unit that the model has learned.
 * Mount the sensor as it was mounted for the training data.
 */
static const struct { uint8_t source; float factor@count_member@; } channels[@NAME@_CHANNELS] = {
@channel_rows@
};

static bool read_sensor(@type@ *reading)
{
    float motion[6] = {0};
    if (!read_motion(motion)) return false;
    for (int c = 0; c < @NAME@_CHANNELS; c++) {
        if (channels[c].factor == 0) STOP("The model does not know its units. Set each factor in `channels`.");
        const float value = motion[channels[c].source] * channels[c].factor@per_count@;
        reading[c] = @stored_value@;
    }
    return true;
}
